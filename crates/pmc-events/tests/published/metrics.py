"""Works out each metric of a table with Python's own evaluator, and prints them as JSON.

An event's count comes from its name and its counter mask, by the same rule as in metrics.rs.
"""

import json
import re
import sys

SECONDS, HERTZ, PACKAGES, CPUS, BOXES = 1.5, 2e9, 2, 8, 4


def count(name: str, mask: int = 0) -> float:
    return 1e6 + sum(place * ord(c) for place, c in enumerate(name)) % 977 * 1e4 + mask * 1e3


def intels(metric: dict) -> float:
    known = {
        "HYPERTHREADING_ON": 1, "THREADS_PER_CORE": 2, "SOCKET_COUNT": PACKAGES, "CHAS_PER_SOCKET": BOXES,
        "DURATIONTIMEINMILLISECONDS": SECONDS * 1000, "20": 20,
        "SYSTEM_TSC_FREQ": HERTZ * (SECONDS if metric["Category"] == "TMA" else 1),
        "system.sockets[0].cpus.count * system.socket_count": CPUS,
    }
    names = {it["Alias"]: known[it["Name"]] for it in metric["Constants"]}
    for event in metric["Events"]:
        name, *suffixes = event["Name"].replace("TOPDOWN.SLOTS:perf_metrics", "PERF_METRICS.SLOTS").split(":")
        mask = sum(int(it[1:]) for it in suffixes if re.fullmatch(r"c\d+", it))
        name = "PERF_METRICS.SLOTS" if event["Name"] == "TOPDOWN.SLOTS" else name
        names[event["Alias"]] = count(name, mask) / (BOXES if "one_unit" in suffixes else 1)
    return eval(metric["Formula"], {"DURATIONTIMEINSECONDS": SECONDS, **names})


def perfs(metric: dict) -> float:
    known = {"duration_time": SECONDS, "#SYSTEM_TSC_FREQ": HERTZ, "#num_packages": PACKAGES, "d_ratio": "ratio"}

    def value(found: re.Match) -> str:
        name, masked = found[0], re.fullmatch(r"cpu@(.*)\\,cmask\\=(\w+)@", found[0])
        return str(count(masked[1], int(masked[2], 0)) if masked else known.get(name, count(name)))

    text = re.sub(r"source_count\([^)]*\)", str(BOXES), metric["MetricExpr"])
    text = re.sub(r"cpu@.*?@|(?<![\w.])[#A-Za-z][\w.]*", value, text)
    scale = float(re.match(r"[\d.]+(e-?\d+)?", metric.get("ScaleUnit", "1"))[0])
    return scale * eval(text, {"ratio": lambda a, b: a / b})


def main() -> None:
    with open(sys.argv[1]) as file:
        table = json.load(file)
    values = {}
    for metric in table.get("Metrics", []) if isinstance(table, dict) else table:
        if "Formula" in metric or "MetricExpr" in metric:
            try:
                values[metric["MetricName"]] = intels(metric) if "Formula" in metric else perfs(metric)
            except ZeroDivisionError:
                values[metric["MetricName"]] = None
    json.dump(values, sys.stdout)


main()
