"""A connection to an MQTT broker that is made again whenever it breaks."""

import ssl
import sys
import threading
from secrets import token_hex
from typing import Any, Self
from urllib.parse import quote, unquote

from crbtrack.errors import InputError, import_extra
from crbtrack.io.live.addresses import Address, Tls
from crbtrack.io.live.link import FIRST_RETRY_S, LONGEST_RETRY_S, Link

KEEPALIVE_S = 5  # a broker that vanishes without a word is given up after twice this
LOGIN_REFUSALS = (134, 135)  # MQTT's "bad user name or password" and "not authorized"
ADVICE = {  # by OpenSSL's X509_V_ERR codes
    (2, 7, 18, 19, 20, 21): ". Give the authority that signed it with --ca-file",
    (9, 10): ". Check this computer's date, or renew the certificate",
    (62, 64): ". Use the host name that the certificate was made for",
}


class Broker(Link):
    """A refused login or certificate ends the run, unless the connection has worked before."""

    def __init__(self, address: Address, tls: Tls, default_topic: str) -> None:
        super().__init__(f"The broker {address}")
        mqtt = import_extra("paho.mqtt.client", "mqtt")
        self.topic, self._address = unquote(address.path[1:]) or default_topic, address
        if address.path.startswith("?"):
            raise InputError(f"{self.name}: only /TOPIC may follow the port.")
        self.connected, self.answered = threading.Event(), threading.Event()
        # Known by its id, a new connection ends the broker's half-open one, whose will would come later.
        self._client = client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, f"crbtrack{token_hex(7)}")
        if address.user:
            client.username_pw_set(address.user, address.password or None)
        if address.secure:
            client.tls_set_context(tls_context(tls))
        client.reconnect_delay_set(FIRST_RETRY_S, LONGEST_RETRY_S)
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_connect_fail
        client.on_disconnect = self._on_disconnect

    def __enter__(self) -> Self:
        port = self._address.port or (8883 if self._address.secure else 1883)
        self._client.connect_async(self._address.host.strip("[]"), port, KEEPALIVE_S)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self.ended = True
        self._client.disconnect()
        self._client.loop_stop()

    def _joined(self) -> None:
        """Called at each connection, as the broker keeps nothing from the last."""

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if not reason.is_failure:
            self._joined()
            self._report_up()
            self.connected.set()
            self.answered.set()
        elif reason.value in LOGIN_REFUSALS:
            self._refused("it refused the login. Check CRBTRACK_MQTT_USERNAME and CRBTRACK_MQTT_PASSWORD")
        else:
            self._report_down(str(reason))

    def _on_connect_fail(self, *_: Any) -> None:
        error = sys.exception()  # paho calls this while it handles the error
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = error.verify_message.rstrip(".")
            advice = next((text for codes, text in ADVICE.items() if error.verify_code in codes), "")
            self._refused(f"its certificate is not trusted ({cause}){advice}")
        else:
            self._report_down(getattr(error, "strerror", None) or "no answer")

    def _on_disconnect(self, *_: Any) -> None:
        self.connected.clear()
        hint = "" if self.has_worked else " (does it want mqtts://, or --client-cert?)"
        if not self.failure:
            self._report_down(f"the connection was closed{hint}")

    def _refused(self, cause: str) -> None:
        if self.has_worked:
            self._report_down(cause)
        else:
            self.failure = InputError(f"{self.name}: {cause}.")
            self.answered.set()


def tls_context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
    except OSError as error:
        raise InputError(f"{tls.ca_file}: cannot be read as PEM certificates ({error.strerror}).") from None
    # Python 3.13 also wants extensions that home-made authorities lack. Chain and name are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    try:
        if tls.client_cert:
            context.load_cert_chain(tls.client_cert)
    except OSError as error:
        raise InputError(
            f"{tls.client_cert}: not a PEM certificate with its key ({error.strerror})."
        ) from None
    return context


def topic_level(text: str) -> str:
    """An id as one level of a topic, in which / + # and $ would have a meaning. `unquote` undoes it."""
    return quote(text, safe=":", errors="surrogatepass")
