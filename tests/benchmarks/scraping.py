"""Scraped text to a sample batch, beside prometheus-client's parser, which only parses.

python -m tests.benchmarks.scraping
"""

import time

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from loadsel.times import SECOND
from loadsel_adapters.pull.polling import Answer
from loadsel_adapters.pull.scraping import Scraper
from loadsel_adapters.pull.settings import SourceSettings, Target
from loadsel_adapters.relabel.mapper import Mapping
from tests.support import MONDAY

SERVERS, METRICS, ROUNDS, PAGES_AT_ONCE = 2000, 30, 12, 100
# The name and extra labels of a server's nth series.
KINDS = {
    "gauges": lambda n: (f"signal_{n}", ""),
    "counters": lambda n: (f"signal_{n}_total", ""),
    "sums of 5": lambda n: (f"signal_{n // 5}", f',world="w{n % 5}"'),
}


def pages(kind, count, round_):
    values = 1000 * round_ + np.random.default_rng(round_).uniform(0, 999, (SERVERS, METRICS)).round(2)
    series = [KINDS[kind](n) for n in range(METRICS)]
    return [
        "".join(
            f'{name}{{server="eu-{server}",pool="p{server % 10}"{extra}}} {values[server, n]}\n'
            for n, (name, extra) in enumerate(series)
            for server in servers
        ).encode()
        for servers in np.array_split(np.arange(SERVERS), count)
    ]


def ours(rounds):
    """CPU seconds for each round."""
    settings = SourceSettings.checked({})
    scraper = Scraper(settings, Mapping(settings), None, None)
    for number, texts in enumerate(rounds):
        now = MONDAY + number * 15 * SECOND
        answers = [
            Answer(Target(str(at), (("instance", str(at)),)), now, text) for at, text in enumerate(texts)
        ]
        began = time.process_time()
        found = [
            scraper.read(answers[at : at + PAGES_AT_ONCE], now) for at in range(0, len(texts), PAGES_AT_ONCE)
        ]
        yield time.process_time() - began
        assert number == 0 or sum(mapped.batch.num_rows for mapped in found) >= SERVERS * METRICS // 5


def theirs(texts):
    began = time.process_time()
    families = (family for text in texts for family in text_string_to_metric_families(text.decode()))
    assert sum(len(family.samples) for family in families) == SERVERS * METRICS
    return time.process_time() - began


def main():
    print(f"Millions of samples for each CPU second, at {SERVERS * METRICS:,} series")
    print(f"{'series':<10} {'pages':>6} {'first':>7} {'later':>7} {'client':>7} {'ratio':>6}")
    for kind, count in [("gauges", 1), *((kind, SERVERS) for kind in KINDS)]:
        rounds = [pages(kind, count, number) for number in range(ROUNDS)]
        first, *later = ours(rounds)
        seconds = (first, np.mean(later), theirs(rounds[-1]))
        rates = "".join(f" {SERVERS * METRICS / each / 1e6:7.3f}" for each in seconds)
        print(f"{kind:<10} {count:>6}{rates} {seconds[2] / seconds[1]:5.1f}x")


if __name__ == "__main__":
    main()
