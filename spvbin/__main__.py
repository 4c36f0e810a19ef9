from spvbin.cli import main

raise SystemExit(main())
