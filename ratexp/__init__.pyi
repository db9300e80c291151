from .api.runs import analyze as analyze
from .api.runs import load_runs as load_runs
from .api.runs import save_run as save_run
from .api.runs import train as train
from .contracts import Dataset as Dataset
from .contracts import Model as Model
from .contracts import Plot as Plot
from .contracts import Report as Report
from .contracts import Run as Run
from .contracts import Training as Training
from .errors import InputError as InputError
from .errors import RatexpError as RatexpError
from .errors import RatexpWarning as RatexpWarning
from .jobs.explain import load_explainer as load_explainer
from .models.dbn import DBN as DBN
from .rules.explainer import RuleExplainer as RuleExplainer
from .store import load_run as load_run
from .theory.codes import huffman_code as huffman_code
from .theory.escort import escort as escort
from .theory.escort import rationalize as rationalize
from .theory.escort import tradeoff as tradeoff
from .theory.fit import fit_mu as fit_mu
from .theory.information import choice_probabilities as choice_probabilities
from .theory.information import entropy as entropy
from .theory.information import kl_divergence as kl_divergence
from .theory.power_law import fit_power_law as fit_power_law

__version__: str
