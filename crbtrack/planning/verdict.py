from dataclasses import dataclass


@dataclass
class Verdict:
    def as_row(self):
        return {}

    def sentences(self):
        return ["tbd"]


def verdict(site, accuracy):
    return Verdict()
