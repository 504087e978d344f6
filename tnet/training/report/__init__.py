"""A run's report: one page that needs no other file, no script and no network."""

from tnet.training.report.page import render
from tnet.training.report.sample import Sample, take_sample

__all__ = ["Sample", "render", "take_sample"]
