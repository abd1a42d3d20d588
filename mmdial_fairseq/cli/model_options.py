"""The options of the commands that run a checkpoint."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DataArgument = Annotated[Path, Argument(help="A prepared directory.")]
FeatureSetOption = Annotated[
    str | None, Option(help="Which named features to read.", show_default="the checkpoint's")
]
PrecisionOption = Annotated[
    str, Option(help="auto (bf16 where the hardware has it), fp32, bf16 or int8.")
]
CpuOption = Annotated[bool, Option("--cpu", help="Use the CPU even if there is a GPU.")]
UserDirOption = Annotated[
    Path | None, Option(help="Your own plugin, if the checkpoint's architecture is from one.")
]
