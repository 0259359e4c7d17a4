"""What a run starts from: its recipe and its network."""

from pathlib import Path
from typing import Any

import keras

from crowdnet_tf.data.sample import Sample
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.models.backbones import backbone_named
from crowdnet_tf.models.can import build_can, build_csrnet, build_ecan
from crowdnet_tf.models.files import architecture_and_backbone, load_model, penet_of, with_precision
from crowdnet_tf.models.penet import PENet
from crowdnet_tf.models.pgcnet import build_pgcnet
from crowdnet_tf.models.transfer import transfer_weights
from crowdnet_tf.training.names import ARCHITECTURES, RECIPES
from crowdnet_tf.training.recipes import Recipe, paper, practical

_SHAPING = {"width", "activation", "window_px", "working_pixels", "pgc_blocks", "blur_size", "penet_width"}


class Start:
    """An architecture on a backbone, and the trained model, if any, that it starts from."""

    def __init__(self, architecture: str, backbone: str | None, weights: str | Path | None) -> None:
        if architecture not in ARCHITECTURES:
            raise CrowdnetError(f"model must be one of {', '.join(ARCHITECTURES)}, not {architecture!r}")
        self.architecture = "csrnet" if architecture == "can-simple" else architecture
        self.source = None if weights is None else load_model(weights)
        self._source_architecture, brought = (
            architecture_and_backbone(self.source) if self.source else ("", "")
        )
        if brought and backbone not in (None, brought):
            raise CrowdnetError(f"{weights} is on {brought}, not {backbone}. Leave out --backbone.")
        self.backbone = backbone or brought or "vgg16"
        backbone_named(self.backbone)
        self._reshaped = False

    @property
    def continues_source(self) -> bool:
        """Whether the network is the source itself, and not a new one that borrows from it."""
        return self._source_architecture == self.architecture and not self._reshaped

    def recipe(self, name: str, samples: list[Sample], settings: dict[str, Any]) -> Recipe:
        """The named recipe, then what the source dictates, then the user's `settings`."""
        if name not in RECIPES:
            raise CrowdnetError(f"recipe must be one of {', '.join(RECIPES)}, not {name!r}")
        if name == "paper":
            recipe = paper(self.architecture, len(samples), len({sample.size_hw for sample in samples}) == 1)
        else:
            recipe = practical(self.backbone, fine_tuning=self.continues_source)
        if self.source:
            recipe = recipe.updated(self._inherited(self.source))
        chosen = recipe.updated(settings)
        if chosen.penet and self.architecture != "pgcnet":
            raise CrowdnetError(f"Only pgcnet takes a PENet, not {self.architecture}.")
        changed = any(getattr(chosen, key) != getattr(recipe, key) for key in _SHAPING)
        self._reshaped = changed or bool(chosen.penet) != bool(recipe.penet)
        return chosen

    def _inherited(self, source: keras.Model) -> dict[str, Any]:
        settings = {
            "activation": source.get_layer("density").activation,
            "working_pixels": source.get_layer("normalised").working_pixels,
            "imagenet": None,
        }
        if self.architecture == "pgcnet" and (penet := penet_of(source)):
            settings |= {"penet": "frozen", "penet_steps": 0, "penet_width": penet.width}
        return settings

    def network(self, recipe: Recipe) -> keras.Model:
        """A new network in float32, with its starting weights."""
        if self.source and self.continues_source:
            return with_precision(self.source, "float32")
        model = self._build(recipe)
        if self.source:
            try:
                transfer_weights(self.source, model)
            except ValueError as error:
                raise CrowdnetError(
                    f"The starting weights do not fit a network of width {recipe.width}."
                ) from error
        return model

    def counting_twin(self, recipe: Recipe) -> keras.Model:
        """A copy of the network for `transfer_weights` to fill."""
        return self.network(recipe.updated({"imagenet": None}))

    def _build(self, recipe: Recipe) -> keras.Model:
        options = recipe.model_dump(include={"imagenet", "width", "working_pixels", "activation"})
        if self.architecture == "csrnet":
            return build_csrnet(self.backbone, **options)
        if self.architecture == "ecan":
            return build_ecan(self.backbone, window_px=recipe.window_px, **options)
        if self.architecture == "pgcnet":
            penet = PENet(recipe.penet_width) if recipe.penet else None
            return build_pgcnet(
                self.backbone, blocks=recipe.pgc_blocks, blur_size=recipe.blur_size, penet=penet, **options
            )
        ablation = self.architecture.partition("-")[2] or None
        return build_can(self.backbone, ablation=ablation, window_px=recipe.window_px, **options)
