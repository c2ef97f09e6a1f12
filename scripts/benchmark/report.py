"""The Markdown table of ratios against targets."""

from typing import Any

import numpy as np

from scripts.benchmark.task import Job

Results = dict[str, dict[str, Any]]  # by contender

HEADER = (
    "| Job | Seconds | Fastest peer | Its seconds | Ratio | As usually called | Target | Peak MB "
    "| Its MB | Passes | Over decode | Over decode + syrk | Answers | Verdict |\n|" + "---|" * 14
)
STORED = "\\* Stored by an earlier run, so perhaps under another load."


def row(job: Job, results: Results, fresh: set[str]) -> tuple[str, bool]:
    """The job's line, and whether it met every target."""
    us = results.get(job.ours.name, {"error": "not run"})
    rivals = {peer.name: results.get(peer.name, {"error": "not run"}) for peer in job.peers}
    finished = {name: result for name, result in rivals.items() if _finished(job, result)}
    name = min(finished, key=lambda name: finished[name]["seconds"], default="")
    peer = finished.get(name, {})
    agreement, agrees = _agreement(job, us, peer)
    misses = (
        [_failure(job, us)] if not _finished(job, us) else _misses(job, us, peer) + ["answers"] * (not agrees)
    )
    notes = [f"{each}: {_failure(job, result)}" for each, result in rivals.items() if each not in finished]
    usual = [results[each.name] for each in job.usual if "seconds" in results.get(each.name, {})]

    def seconds(name: str) -> str:
        return _number(results.get(name, {}).get("seconds")) + "\\*" * (name in results and name not in fresh)

    cells = [
        job.name,
        seconds(job.ours.name),
        name,
        seconds(name),
        _ratio(peer, us),
        _ratio(min(usual, key=lambda result: result["seconds"], default={}), us),
        f"{job.target:.2g}x" + f" + {job.slack:g} s" * bool(job.slack) if job.target else "",
        *(f"{each['peak_mb']:.0f}" if each.get("peak_mb") else "" for each in (us, peer)),
        str(us.get("passes") or ""),
        *(_ratio(us, results.get(floor, {})) for floor in ("decode", "syrk")),
        agreement,
        "; ".join([f"**missed: {', '.join(misses)}**" if misses else "met", *notes]),
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |", not misses


def _finished(job: Job, result: dict[str, Any]) -> bool:
    return "error" not in result and (job.goal is None or result["answer"][0] <= job.goal)


def _failure(job: Job, result: dict[str, Any]) -> str:
    return result.get("error") or f"loss {result['answer'][0]:.4f} is short of {job.goal}"


def _misses(job: Job, us: dict[str, Any], peer: dict[str, Any]) -> list[str]:
    if job.peers and not peer:
        return ["no peer finished"]
    checks = {
        "speed": job.target and us["seconds"] > peer["seconds"] / job.target + job.slack,
        f"over {job.max_mb} MB": job.max_mb and us["peak_mb"] > job.max_mb,
        "memory grows": job.max_growth and us["peak_mb"] > job.max_growth * peer["peak_mb"],
        f"over {job.max_passes} passes": job.max_passes and (us["passes"] or 0) > job.max_passes,
    }
    return [miss for miss, failed in checks.items() if failed]


def _agreement(job: Job, us: dict[str, Any], peer: dict[str, Any]) -> tuple[str, bool]:
    if job.check == "none" or not us.get("answer") or not peer.get("answer"):
        return "", True
    ours, theirs = np.array(us["answer"]), np.array(peer["answer"])
    if job.check == "same":
        gap = np.max(np.abs(ours - theirs) / np.maximum(np.abs(theirs), 1))
        return f"within {gap:.0e}", bool(gap <= job.tolerance)
    excess = ours[0] / theirs[0] - 1
    return f"loss {excess:+.0e}", bool(job.check == "holdout" or excess <= job.tolerance)


def _ratio(top: dict[str, Any], bottom: dict[str, Any]) -> str:
    return (
        f"{_number(top['seconds'] / bottom['seconds'])}x" if "seconds" in top and "seconds" in bottom else ""
    )


def _number(value: float | None) -> str:
    return "" if value is None else np.format_float_positional(value, 3, fractional=False, trim="-")
