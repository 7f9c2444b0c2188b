"""The HTML report, which is one file that has no script and loads nothing."""

from importlib.resources import files

from rabbet.evals.matching import text_of
from rabbet.evals.reports import summary
from rabbet.evals.results import Report
from rabbet.values.display import visible


def html_report(*reports: Report) -> str:
    """A self-contained HTML page of the results.

    Args:
        *reports: One report, or one for each model, which are then shown side by side.
    """
    from jinja2 import Environment, StrictUndefined

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    return visible(template.render(reports=reports, words=summary, text_of=text_of))
