from .io.polygons import write_polygons as write_polygons
from .io.reading import read_image as read_image
from .io.writing import write_labels as write_labels
from .measure import summarize as summarize
from .metrics import score as score
from .model import Model as Model
from .model import fit as fit
from .model import load as load
from .objects import measure_objects as measure_objects
from .quaternion.algebra import conjugate as conjugate
from .quaternion.algebra import hamilton as hamilton
from .quaternion.incremental import IncrementalQPCA as IncrementalQPCA
from .quaternion.pca import QPCA as QPCA
from .quaternion.svd import qsvd as qsvd
from .segmentation import segment as segment
from .stages.projection import convolution_terms as convolution_terms
from .stages.projection import project as project
from .validation import cross_validate as cross_validate
from .visualization import overlay as overlay

__version__: str
