from pathlib import Path

import click


@click.group()
def certs() -> None:
    """Make TLS files for the webhook."""


@certs.command()
@click.option(
    "--dir", "folder", required=True, type=click.Path(file_okay=False, path_type=Path), help="Where to write."
)
@click.option("--host", "hosts", multiple=True, required=True, help="A name or IP address of the webhook. Repeatable.")
@click.argument("more_hosts", nargs=-1, metavar="")
@click.option("--days", default=365, type=click.IntRange(1, 36500), show_default=True, help="Days until they expire.")
@click.option("--force", is_flag=True, help="Replace files that are there.")
def create(folder: Path, hosts: tuple[str, ...], more_hosts: tuple[str, ...], days: int, force: bool) -> None:
    """Write ca.crt, tls.crt and tls.key."""
    from gpuwarden.install.certs.certificates import write_certificates

    write_certificates(folder, hosts + more_hosts, days=days, overwrite=force)
    click.echo(f"Wrote ca.crt, tls.crt and tls.key in {folder}, valid for {days} days.")
