"""Panels: difference-in-differences, with effects that vary with the features and over time."""

from mcf.panel.study import PanelStudy
