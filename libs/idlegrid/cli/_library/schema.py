"""schema."""

import json

import click

from idlegrid.cli._examples import examples
from idlegrid_model.file_schema import workflow_schema


@click.command(epilog=examples("idlegrid schema > workflow.schema.json"))
@click.option("--json", is_flag=True, expose_value=False, help="It is JSON anyway.")
def schema() -> None:
    """Print the JSON Schema of workflow files, with which an editor completes and checks their keys."""
    click.echo(json.dumps(workflow_schema(), indent=2))
