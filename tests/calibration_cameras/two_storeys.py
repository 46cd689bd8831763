"""A building with a camera 2.8 m over its upper floor."""

from calibration_cameras.rendered_views import PINHOLE, site_with
from crbtrack.geometry.camera import Camera

ROOM = [(2, 2), (3.5, 1.2), (1.5, 3.5), (8, 3), (3, 7.5), (7, 7)]


def camera_over(z_m):
    pose = Camera.looking_at((0.3, 0.2, z_m + 2.8), (3.5, 3, z_m), (640, 480), 60)
    return PINHOLE.posed(pose.R, pose.T_m)


UPSTAIRS = camera_over(3.2)


def building(folder, z_m=3.2, camera_floor=None):
    text = site_with(folder / "site.toml", PINHOLE).read_text()
    text = text[text.index("[[camera]]") :] + (f'floor = "{camera_floor}"\n' if camera_floor else "")
    for id_, level_m in (("ground", 0), ("other", z_m)):
        text += f'[[floor]]\nid = "{id_}"\nz_m = {level_m}\npolygon_m = [[0, 0], [10, 0], [10, 8], [0, 8]]\n'
    (folder / "site.toml").write_text(text)
    return folder / "site.toml"
