from tracegold.cli import main

main(prog_name="tracegold")
