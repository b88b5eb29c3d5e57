from benard.cli import main

main()
