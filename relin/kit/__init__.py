"""What every notebook needs: its `Study`, the `page`, the `palette`, and `summarise`."""

from relin.kit import page, palette
from relin.kit.explorer import explorer
from relin.kit.graph import draw_graphs
from relin.kit.guesses import show_guesses
from relin.kit.ladder import draw_ladder, draw_layers, verdict_grid
from relin.kit.summary import summarise
from relin.options import as_list
from relin.scoring.sweeps import difference
from relin.storage import DATA
from relin.study import GROUPS, MEANING, WORD_FORMS, Study
from relin.verdicts.rules import FORMS

__all__ = [
    "DATA",
    "FORMS",
    "GROUPS",
    "MEANING",
    "WORD_FORMS",
    "Study",
    "as_list",
    "difference",
    "draw_graphs",
    "draw_ladder",
    "draw_layers",
    "explorer",
    "page",
    "palette",
    "show_guesses",
    "summarise",
    "verdict_grid",
]
