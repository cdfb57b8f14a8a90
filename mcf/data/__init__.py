"""From the caller's frame to validated arrays."""

from mcf.data.grid import MISSING, Array, Grid, Index
from mcf.data.sample import Rows, Sample, Stream, generator, mean_of, renumber, standardise, starts
