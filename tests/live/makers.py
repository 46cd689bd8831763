"""Made-up messages in each maker's format, about a tag that stands at one place.

Each function gives (topic, content) pairs. Beside the readings are messages that the system also sends and
that are not readings; where those have a place in them, it is a wrong one.
"""

from datetime import UTC, datetime

from live.radio import values_at

MAC, ELSEWHERE_M = "00:1A:22:00:07:0B", (1.0, 8.0)


def iso(time_s):
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def espresense(site, xy_m, time_s):
    for node, rssi in values_at(site, xy_m).items():
        yield f"espresense/devices/{MAC}/{node}", {"rssi@1m": -50, "rssi": rssi, "raw": 2.2}


def companion(site, xy_m, time_s):
    def attributes(xy_m, confidence, fixes):
        place = {"x": xy_m[0], "y": xy_m[1], "z": 1.1, "confidence": confidence, "fixes": fixes}
        return {"source_type": "espresense", **place, "last_seen": iso(time_s).replace("Z", "0000Z")}

    for content in (attributes(ELSEWHERE_M, 1, 5), attributes(ELSEWHERE_M, 100, 0), attributes(xy_m, 61, 5)):
        yield f"espresense/companion/{MAC}/attributes", content


def minew(site, xy_m, time_s):
    for gateway, rssi in values_at(site, xy_m).items():
        own = {"timestamp": iso(time_s), "type": "Gateway", "mac": "AC233F000001", "gatewayLoad": 0.2}
        heard = {"timestamp": iso(time_s), "type": "iBeacon", "mac": MAC.replace(":", ""), "rssi": rssi}
        yield f"/gw/{gateway}/status", [own, heard]


def omlox(site, xy_m, time_s):
    def location(xy_m, **more):
        position = {"type": "Point", "coordinates": [*xy_m, 1.0]}
        return {"position": position, "provider_id": MAC, "timestamp_generated": iso(time_s), **more}

    yield f"omlox/json/location_updates/local/{MAC}", location(ELSEWHERE_M, crs="EPSG:4326")
    yield f"/omlox/json/location_updates/local/{MAC}", location(xy_m, accuracy=0.4)


def openmqttgateway(site, xy_m, time_s):
    for gateway, rssi in values_at(site, xy_m).items():
        topic = f"home/{gateway}/BTtoMQTT/{MAC.replace(':', '')}"
        yield topic, {"id": MAC, "success": False}
        yield topic, {"id": MAC, "rssi": rssi, "txpower": -50, "distance": 3.1}


def pozyx(site, xy_m, time_s):
    def update(xy_m, success):
        data = {"coordinates": {"x": round(1000 * xy_m[0]), "y": round(1000 * xy_m[1]), "z": 1000}}
        return {"version": "2.0", "tagId": "00731", "timestamp": time_s, "success": success, "data": data}

    yield "tags", [update(ELSEWHERE_M, False), update(xy_m, True)]


MAKERS = {  # by preset, with the tag as results name it
    "espresense": (espresense, MAC),
    "espresense-companion": (companion, MAC),
    "minew": (minew, MAC.replace(":", "")),
    "omlox": (omlox, MAC),
    "openmqttgateway": (openmqttgateway, MAC),
    "pozyx": (pozyx, "00731"),
}
