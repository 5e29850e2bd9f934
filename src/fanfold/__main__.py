from fanfold.cli import main

raise SystemExit(main())
