"""From the caller's frame to validated arrays."""

from mcf.data.averages import effective_size, mean_of, standardise
from mcf.data.clusters import renumber, starts
from mcf.data.grid import MISSING, Array, Grid, Index
from mcf.data.partition import Partition, Role, draw_partition
from mcf.data.sample import Rows, Sample
from mcf.data.streams import Stream, generator
