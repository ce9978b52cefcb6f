"""What steps promise. Built-in steps and a plugin's keep the same promises.

`steps` has the base classes, `tags` what a step may declare, `capabilities` the optional methods
that unlock more, and `hooks` the way in which a plugin registers its steps.
"""

from bidsnet.contracts.steps import Builder, Columns, Features, Harmonizer, Model, Step, Transform
from bidsnet.contracts.tuning import Design, InnerSplit

__all__ = [
    "Builder",
    "Columns",
    "Design",
    "Features",
    "Harmonizer",
    "InnerSplit",
    "Model",
    "Step",
    "Transform",
]
