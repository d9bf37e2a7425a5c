"""Sizes a Deployment as loadsel advises, and removes only empty pods. Give the token in LOADSEL_TOKEN."""

import argparse
import logging
import os
import signal
import sys
import time

from kubernetes import client, config
from urllib3.exceptions import HTTPError

from .advice import NoAdviceError, fetch_advice
from .cluster import Deployment
from .policy import Policy

log = logging.getLogger(__name__)


def seconds(text: str) -> float:
    if not 0 < (value := float(text)) < float("inf"):
        raise argparse.ArgumentTypeError("give a number of seconds above 0")
    return value


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="controller", description=__doc__)
    parser.add_argument("--url", required=True, help="where loadsel serves")
    parser.add_argument("--namespace", required=True)
    parser.add_argument("--deployment", required=True)
    parser.add_argument("--pool", help="loadsel's name for it (default: the Deployment's)")
    parser.add_argument("--every", type=seconds, default=5, help="seconds between rounds (default: 5)")
    parser.add_argument(
        "--empty-for", type=seconds, default=120, help="seconds that a pod must stay empty (default: 120)"
    )
    return parser.parse_args()


def reconcile(options: argparse.Namespace, deployment: Deployment, policy: Policy) -> str | None:
    """One round. It gives what is holding the controller back, if anything."""
    advice = trouble = None
    try:
        advice = fetch_advice(
            options.url, os.environ.get("LOADSEL_TOKEN"), options.pool or options.deployment
        )
    except NoAdviceError as error:
        trouble = f"No advice from loadsel, so every pod stays: {error}"
    try:
        workload, version = deployment.read()
        changes = policy.decide(workload, advice)
        deployment.apply(changes, workload, version)
    except client.ApiException as error:
        return f"Kubernetes answered {error.status}: {error.body or error.reason}"
    except HTTPError as error:
        return f"Kubernetes did not answer: {error}"
    return f"The Deployment cannot shrink yet, as {changes.obstacle}." if changes.obstacle else trouble


def main() -> None:
    options = parse_options()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # it would report each retry of each round
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # a container's first process ignores it otherwise
    try:
        config.load_config()
    except config.ConfigException as error:
        sys.exit(f"Run this in a pod, or set KUBECONFIG: {error}")
    deployment, policy = Deployment(options.namespace, options.deployment), Policy(options.empty_for)
    reported = None
    while True:
        if (trouble := reconcile(options, deployment, policy)) and trouble != reported:
            log.warning("%s", trouble)
        reported = trouble
        time.sleep(options.every)


if __name__ == "__main__":
    main()
