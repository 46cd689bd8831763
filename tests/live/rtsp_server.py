"""GStreamer's RTSP server, run by the system's Python: VIDEO PORT USER PASSWORD [PEM]."""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import Gio, GLib, Gst, GstRtspServer  # noqa: E402

video, port, user, password, *pem = sys.argv[1:]
Gst.init(None)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(f'( filesrc location="{video}" ! qtdemux ! rtph264pay name=pay0 config-interval=-1 )')
role = "viewer, media.factory.access=(boolean)true, media.factory.construct=(boolean)true"
factory.add_role_from_structure(Gst.Structure.new_from_string(role))
token, auth = GstRtspServer.RTSPToken(), GstRtspServer.RTSPAuth()
token.set_string("media.factory.role", "viewer")
auth.add_basic(GstRtspServer.RTSPAuth.make_basic(user, password), token)
if pem:
    auth.set_tls_certificate(Gio.TlsCertificate.new_from_file(pem[0]))
server.set_auth(auth)
server.get_mount_points().add_factory("/stream", factory)
if not server.attach(None):
    sys.exit("The port is taken.")
GLib.MainLoop().run()
