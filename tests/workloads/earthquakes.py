"""The demo: a report over 20,000 generated earthquakes. With --fixed, it parses each date only once."""

import argparse
import math
import random
from collections import namedtuple
from datetime import datetime, timedelta

Quake = namedtuple("Quake", "time latitude longitude magnitude")
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S"
MONTHS = [(year, month) for year in (2023, 2024) for month in range(1, 13)]
STATIONS = [(latitude, longitude) for latitude in (-45, 0, 45) for longitude in range(-180, 180, 30)]


def generate_quakes(count):
    numbers = random.Random(1)
    for _ in range(count):
        moment = datetime(2023, 1, 1) + timedelta(days=numbers.uniform(0, 731))
        place = numbers.uniform(-70, 70), numbers.uniform(-180, 180)
        yield Quake(moment.strftime(TIME_FORMAT), place[0], place[1], 4 + numbers.expovariate(2.3))


def distance_km(quake, station):
    north, east = math.radians(station[0] - quake.latitude), math.radians(station[1] - quake.longitude)
    scale = math.cos(math.radians(quake.latitude)) * math.cos(math.radians(station[0]))
    return 12742 * math.asin(math.sqrt(math.sin(north / 2) ** 2 + scale * math.sin(east / 2) ** 2))


def is_remote(quake):
    return min(distance_km(quake, station) for station in STATIONS) > 2500


def group_by_month(quakes):
    groups = {month: [] for month in MONTHS}
    for month in MONTHS:
        for quake in quakes:
            moment = datetime.strptime(quake.time, TIME_FORMAT)
            if (moment.year, moment.month) == month:
                groups[month].append(quake)
    return groups


def group_by_month_fixed(quakes):
    groups = {month: [] for month in MONTHS}
    for quake in quakes:
        moment = datetime.strptime(quake.time, TIME_FORMAT)
        groups[moment.year, moment.month].append(quake)
    return groups


def report(quakes, fixed):
    groups = group_by_month_fixed(quakes) if fixed else group_by_month(quakes)
    busiest = max(MONTHS, key=lambda month: len(groups[month]))
    print("%d earthquakes, %d of them far from any station" % (len(quakes), sum(map(is_remote, quakes))))
    print("Busiest month: %d-%02d, with %d" % (busiest + (len(groups[busiest]),)))
    print("Strongest: magnitude %.1f at %s" % max((quake.magnitude, quake.time) for quake in quakes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fixed", action="store_true", help="parse each date once")
    parser.add_argument("--records", type=int, default=20000)
    options = parser.parse_args()
    report(list(generate_quakes(options.records)), options.fixed)


main()
