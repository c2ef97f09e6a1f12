"""python -m data_gen SHAPE OUT [options]"""

from pathlib import Path
from typing import Any

import click

from data_gen import SHAPES, Spec, write
from data_gen.families import FAMILIES
from data_gen.numbers import NUMBER_TYPES


@click.command(context_settings={"show_default": True})
@click.argument("shape", type=click.Choice(list(SHAPES)))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--rows", type=int, help="Default: the shape's.")
@click.option("--columns", type=int, help="Number columns. Default: the shape's.")
@click.option("--levels", type=int, multiple=True, help="Levels of a text column; repeat for each column.")
@click.option(
    "--family", "families", type=click.Choice(list(FAMILIES)), multiple=True, help="Repeat for more targets."
)
@click.option("--seed", default=Spec.seed, help="Picks the coefficients and the rows.")
@click.option("--sample", default=Spec.sample, help="Picks other rows under the same coefficients.")
@click.option("--nulls", default=Spec.nulls, help="Share of rows with a null in one feature.")
@click.option("--event-rate", default=Spec.event_rate, help="Share of binomial rows with the event.")
@click.option("--cases", default=Spec.cases, help="Cases in a matched set.")
@click.option("--controls", default=Spec.controls, help="Controls in a matched set.")
@click.option(
    "--order",
    type=click.Choice(["natural", "sorted", "scattered"]),
    default=Spec.order,
    help="Sort by the first target, or scatter matched sets over the files.",
)
@click.option("--number-type", type=click.Choice(list(NUMBER_TYPES)), default=Spec.number_type)
@click.option("--codec", type=click.Choice(["snappy", "zstd", "gzip", "lz4", "none"]), default=Spec.codec)
@click.option("--row-group-size", default=Spec.row_group_size, help="0 gives one row group a file.")
@click.option("--files", default=Spec.files)
@click.option("--partitions", default=Spec.partitions, help="Hive folders that share the files.")
def main(out: Path, levels: tuple[int, ...], **options: Any) -> None:
    """Write synthetic Parquet to the folder OUT, with its true coefficients in _truth.json."""
    try:
        spec = Spec(levels=levels or None, **options)
        write(spec, out)
    except (ValueError, OSError) as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"{out}: {spec.n_rows:,} rows in {spec.n_files:,} file(s)")


if __name__ == "__main__":
    main()
