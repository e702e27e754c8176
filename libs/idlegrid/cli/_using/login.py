"""login, logout and info."""

import os
import shlex

import click
import msgspec

from idlegrid._grid import Grid
from idlegrid._network.access import clean_url, forget_login, token_from_variables
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_fields, print_json, print_result, read_token, say
from idlegrid_local.home import default_home, read_access
from idlegrid_model.errors import InvalidError
from idlegrid_model.tokens import looks_like_token, pasted_token


@click.command(
    epilog=examples(
        "idlegrid login https://grid.example.org", "idlegrid login https://grid.example.org --tls-ca campus.pem"
    )
)
@click.argument("url", required=False, metavar="[URL|TOKEN]")
@click.option("--token", metavar="TOKEN", help="By default IDLEGRID_TOKEN, or else standard input or a prompt.")
@click.option("--tls-ca", metavar="FILE", help="Trust these certificate authorities too, for this grid.")
@click.option("--plain-http", is_flag=True, help="Allow http:// to other machines, which the network can read.")
@json_option
def login(url: str | None, token: str | None, tls_ca: str | None, plain_http: bool, as_json: bool) -> None:
    """Check a token, and use that grid from now on. --local still means the grid on this machine.

    The URL may be left out if the token carries it.
    """
    url, token = _url_and_token(url, token)
    grid_info = Grid(url, token, tls_ca=tls_ca, plain_http=plain_http).login()
    print_result(grid_info, f"logged in to {url} as {grid_info.user}", as_json)
    if clean_url(os.environ.get("IDLEGRID_URL") or url) != url:
        say("warning: IDLEGRID_URL names another grid, which is used for as long as it is set")


@click.command(epilog=examples("idlegrid logout"))
def logout() -> None:
    """Forget the saved login, and use the local grid again. The token stays valid until it is revoked."""
    say("logged out" if forget_login() else "there was no saved login")


def _url_and_token(url: str | None, token: str | None) -> tuple[str, str]:
    if file := next(filter(os.path.isfile, filter(None, (url, token))), None):
        raise InvalidError(f"{file!r} is a file; for the token in it, write `idlegrid login < {shlex.quote(file)}`")
    if url and not token and looks_like_token(url):
        url, token = None, url
    if url:
        url = clean_url(url)
        return url, token or token_from_variables(url, os.environ) or read_token("Token", "--token, IDLEGRID_TOKEN")
    token = token or os.environ.get("IDLEGRID_TOKEN") or read_token("Token", "--token, IDLEGRID_TOKEN")
    if (url := pasted_token(token).url) is None:
        local = read_access(default_home())
        here = f". For the grid on this machine, that is `idlegrid login {local.url}`" if local else ""
        raise InvalidError(f"the token does not carry the grid's address; give it, as in `idlegrid login URL`{here}")
    return clean_url(url), token


@click.command(epilog=examples("idlegrid info", "idlegrid info --local --json"))
@json_option
@local_option
def info(as_json: bool, local: bool) -> None:
    """Show the grid's addresses and version, and who you are to it."""
    grid_info = connect(local).info()
    if as_json:
        print_json(grid_info)
    else:
        print_fields(msgspec.structs.asdict(grid_info))
