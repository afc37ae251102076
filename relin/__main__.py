from relin.cli import main

raise SystemExit(main())
