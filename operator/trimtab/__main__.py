from trimtab.cli.main import main

main(prog_name="trimtab")
