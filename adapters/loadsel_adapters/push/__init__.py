"""The formats that senders push to the daemon. Each reader takes several pushes at once."""

from dataclasses import dataclass


@dataclass
class Push:
    body: bytes
    time: int  # when it came, for the samples that do not say
    dialect: str = ""  # a precision, version or content type; only pushes that share it are read together
    samples: int = 0  # how many it held, for remote write 2.0, whose answer must say
    histograms: int = 0
