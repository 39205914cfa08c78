"""Results as Markdown tables."""

from tests.benchmarks.servers import OGX


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def amount(value, unit):
    if value is None:
        return "not measured"
    return f"{number(value)}{'' if unit.startswith(('/', '%')) else ' '}{unit}".strip()


def target(figure, ratio=None, times=None):
    """The figure's target in words, and whether it was met."""
    if times:
        goal, met = f"{times:g}x", None if ratio is None else ratio >= times
    elif figure.within:
        goal, met = f"within {figure.within:g}x", figure.value <= figure.within * figure.baseline
    elif figure.at_most:
        goal, met = f"at most {amount(figure.at_most, figure.unit)}", figure.value <= figure.at_most
    elif figure.at_least:
        goal = f"at least {amount(figure.at_least, figure.unit)}"
        met = figure.value >= figure.at_least
    else:
        return ""
    return goal + {True: ", met", False: ", **missed**", None: ""}[met]


def against(figures, server, rivals=OGX):
    """Each figure of a server, with the rivals' best for the same work and the lead over that."""
    measured = [f for f in figures if f.command == "compare" and f.value is not None]
    for ours in (figure for figure in measured if figure.server == server):
        theirs = [f for f in measured if f.server in rivals and f.work == ours.work and f.value]
        best = (max if ours.more_is_better else min)(theirs, key=lambda f: f.value, default=None)
        yield ours, best, ours.lead_over(best) if best and ours.value else None


def _table(title, header, rows):
    if not rows:
        return []
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return [f"### {title}", "", *(f"| {' | '.join(line)} |" for line in cells), ""]


def _comparison(figures, server):
    on_postgresql, rows = server == "agentic-pgvector", []
    for ours, best, ratio in against(figures, server, ["ogx-pgvector"] if on_postgresql else OGX):
        times = ours.times_on_postgresql if on_postgresql else ours.times
        sides = [("Ours", ours), ("OGX", best)]
        rows.append(
            [
                ours.work,
                amount(ours.value, ours.unit),
                f"{amount(best.value, best.unit)} ({best.server[4:]})" if best else "",
                f"{number(ratio)}x" if ratio else "",
                target(ours, ratio, times),
                ". ".join(f"{side}: {f.note}" for side, f in sides if f and f.note),
            ]
        )
    rival = "OGX on pgvector" if on_postgresql else "OGX's best"
    header = ["Work", server, rival, "Ratio", "Target", "Notes"]
    return _table(f"{server} against {rival}", header, rows)


def _every_server(figures):
    cells = {
        (f.work, f.server): amount(f.value, f.unit)
        for f in figures
        if f.command == "compare" and f.value is not None
    }
    works, servers = (list(dict.fromkeys(key[part] for key in cells)) for part in (0, 1))
    rows = [[work, *(cells.get((work, server), "") for server in servers)] for work in works]
    return _table("Every backend", ["Work", *servers], rows) if len(servers) > 1 else []


def _scale(figures, server):
    rows = [
        [
            f.work,
            amount(f.value, f.unit),
            amount(f.baseline, f.unit) if f.baseline else "",
            f"{number(f.value / f.baseline)}x" if f.baseline else "",
            target(f),
            f.note,
        ]
        for f in figures
        if (f.command, f.server) == ("scale", server) and f.value is not None
    ]
    header = ["Work", "Measured", "Baseline", "Ratio", "Target", "Notes"]
    return _table(f"{server} at scale", header, rows)


def markdown(results):
    figures, lines = results.figures, [f"Measured on {results.machine}.", ""]
    servers = list(dict.fromkeys(figure.server for figure in figures))
    for server in servers:
        if not server.startswith(("ogx-", "agentic-")) or server == "agentic-pgvector":
            lines += _comparison(figures, server)
    lines += _every_server(figures)
    for server in servers:
        lines += _scale(figures, server)
    failed = [[f.server, f.scenario, f.note[-300:]] for f in figures if f.value is None]
    return "\n".join(lines + _table("Not measured", ["Server", "Scenario", "Why"], failed))
