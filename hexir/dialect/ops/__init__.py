"""Every op of the dialect. `OPS` has them by name. None of them imports MLIR."""

# ruff: noqa: F403

from hexir.dialect.op import OPS as OPS
from hexir.dialect.op import Op as Op
from hexir.dialect.ops.activations import *
from hexir.dialect.ops.arithmetic import *
from hexir.dialect.ops.contractions import *
from hexir.dialect.ops.effects import *
from hexir.dialect.ops.elementwise import *
from hexir.dialect.ops.indexing import *
from hexir.dialect.ops.logic import *
from hexir.dialect.ops.movement import *
from hexir.dialect.ops.quantised import *
from hexir.dialect.ops.random import *
from hexir.dialect.ops.reductions import *
from hexir.dialect.ops.sources import *
from hexir.dialect.ops.state import *
from hexir.dialect.ops.structure import *
from hexir.dialect.ops.transcendental import *
from hexir.dialect.ops.winograd import *
