"""`python -m tests.simulation SEEDS`: play a range of schedules, or one with its whole ledger."""

import argparse
import gc
import sys
import time
import traceback

from tests.simulation.campaign import Campaign, explain


def seeds_of(text):
    first, colon, end = text.partition(":")
    return range(int(first), int(end) if colon else int(first) + 1)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("seeds", type=seeds_of, help="one seed, or FIRST:END without END itself")
    parser.add_argument("-x", action="store_true", help="stop at the first failure")
    arguments = parser.parse_args()
    gc.freeze()  # The collector need not look through all that was imported, again and again.
    gc.set_threshold(20_000)
    campaign, began = Campaign(), time.perf_counter()
    for schedule in campaign.play(arguments.seeds):
        error = campaign.failures.get(schedule.seed)
        if len(arguments.seeds) == 1:
            print(*schedule.ledger.lines, sep="\n")
            if error:
                traceback.print_exception(error, file=sys.stdout)
        if error:
            print(explain(schedule.seed, error), flush=True)
            if arguments.x:
                break
    played, failed = campaign.counts["programs"].total(), len(campaign.failures)
    print(campaign.report())
    print(f"{played:,} schedules in {time.perf_counter() - began:.0f} s, of which {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
