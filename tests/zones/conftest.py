import pytest

from crbtrack.io.site_file import load_site

HOUSE = """
[tag]
position_sigma_m = 0.2

[[floor]]
id = "ground"
z_m = 0
polygon_m = [[0, 0], [12, 0], [12, 6], [0, 6]]

[[floor]]
id = "01"
z_m = 3
polygon_m = [[0, 0], [8, 0], [8, 6], [0, 6]]

[[stairs]]
floors = ["ground", "01"]
polygon_m = [[0, 0], [2, 0], [2, 2], [0, 2]]

[[camera]]
id = "hall"
size_px = [640, 480]
K = [[500, 0, 320], [0, 500, 240], [0, 0, 1]]
R = [[1, 0, 0], [0, 0, -1], [0, 1, 0]]
T_m = [-2, 2, 0]
"""
ZONES = {  # floor, left, bottom, right, top
    "hall": ("ground", 0, 0, 4, 6),
    "ward/#": ("ground", 4, 0, 10, 6),
    "bed": ("ground", 7, 3, 9, 6),
    "007": ("01", 0, 0, 8, 6),
}


@pytest.fixture
def house(tmp_path, monkeypatch):
    """Writes site.toml, with any more tables, in the working folder. Its east end is in no zone."""
    monkeypatch.chdir(tmp_path)

    def write(more=""):
        zones = "".join(
            f'[[zone]]\nid = "{id_}"\nfloor = "{floor}"\npolygon_m = {[[x, y], [X, y], [X, Y], [x, Y]]}\n'
            for id_, (floor, x, y, X, Y) in ZONES.items()
        )
        (tmp_path / "site.toml").write_text(HOUSE + zones + more)
        return load_site(tmp_path / "site.toml")

    write.site = write()
    return write
