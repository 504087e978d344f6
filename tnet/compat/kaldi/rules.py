"""How nnet1 trains each component, as numbers and flags on tnet's layers."""

from collections.abc import Iterator

from tnet.base.errors import TnetError
from tnet.compat.sgd import Variant
from tnet.components.base import Component, Parameter, set_rate_factor, walk
from tnet.components.containers.parallel import Parallel
from tnet.components.dropout import Dropout
from tnet.components.images import Pool
from tnet.components.sequence.recurrent import Recurrent
from tnet.components.sequence.whole_utterance import UtteranceMean
from tnet.components.softmax import Softmax
from tnet.formats.kaldi.nnet1 import BIAS_RATE, RATE

_UNTRAINABLE = {
    "<Rbm>": "turn it into <AffineTransform> and <Sigmoid> (rbm-convert-to-nnet)",
    "<FramePoolingComponent>": "move it to --feature-transform",
}
_COEFFICIENTS = {
    "bias": BIAS_RATE,
    "peepholes": BIAS_RATE,
    "alpha": "<AlphaLearnRateCoef>",
    "beta": "<BetaLearnRateCoef>",
}


def freeze(layers: list[Component]) -> None:
    """Keep a feature transform from learning and from dropping values."""
    set_rate_factor(walk(layers), 0)
    for layer in walk(layers):
        if isinstance(layer, Dropout):
            layer.rate = 0


def _set_update(layer: Component, marker: str) -> Iterator[tuple[Parameter, Variant]]:
    """Set the rate and decay of a layer's parameters as Kaldi's coefficients say, and give their variants."""
    for name, parameter in layer.parameters.items():
        # The bias that a <LinearTransform> has in tnet finds no coefficient, and stays 0.
        coefficient = layer.origin.get(_COEFFICIENTS.get(name.removeprefix("reverse_"), RATE), 0.0)
        parameter.step_factor, parameter.decay_factor, max_norm = coefficient, 0, 0.0
        parameter.learns |= layer.kind in ("shift", "scale") and coefficient != 0
        if name == "weights":
            max_norm = layer.origin.get("<MaxNorm>", 0.0)
            parameter.decay_factor = {"<AffineTransform>": coefficient, "<LinearTransform>": 1}.get(marker, 0)
        has_momentum = layer.kind not in ("conv", "shift", "scale")
        yield parameter, Variant(has_momentum, damped=False, decays="for each row", max_norm=max_norm)


def _pass_errors_through(last: Component) -> None:
    """Let an output softmax pass its error on, since the objective's y - t is the derivative below it."""
    if isinstance(last, Softmax):
        last.passes_error_through = last.origin["marker"] != "<HiddenSoftmax>"
    elif isinstance(last, Parallel):
        for chain in last.chains:
            _pass_errors_through(chain[-1])


def follow_kaldi(layers: list[Component], training: bool) -> dict[Parameter, Variant]:
    """Make the layers learn as nnet1's components do, and give each parameter's variant of the update."""
    _pass_errors_through(layers[-1])
    variants: dict[Parameter, Variant] = {}
    for layer in walk(layers):
        marker = layer.origin.get("marker", "")
        if training and marker in _UNTRAINABLE:
            raise TnetError(f"nnet1 does not train through {marker}; {_UNTRAINABLE[marker]}")
        match layer:
            case Recurrent():
                layer.diff_clip, layer.resumes = max(0, layer.origin["<DiffClip>"]), False
            case Pool():
                layer.divides_overlaps = True
            case UtteranceMean():
                layer.boost = layer.origin.get("<GradientBoost>", 1)
            case Parallel(chains=[[_, Parallel(chains=[*_, selector]), _]]) if (
                marker == "<MultiBasisComponent>"
            ):
                set_rate_factor(selector, layer.origin["<SelectorLearnRateCoef>"])
        if not isinstance(layer, Parallel):
            variants.update(_set_update(layer, marker))
    return variants
