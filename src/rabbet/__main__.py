from rabbet.cli import main

main()
