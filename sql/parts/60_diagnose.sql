CALL perfce_store.create_window_function('perfce_diagnose',
    after => 'baseline tstzrange DEFAULT NULL, target text DEFAULT NULL, filter jsonb DEFAULT NULL, '
             'model text DEFAULT NULL, source regclass DEFAULT NULL, node text DEFAULT NULL',
    result => 'TABLE (rank integer, cause text, share double precision, '
              'counterfactual double precision, confidence text, culprit text, onset timestamptz)',
    comment => 'Why the database is slow: each root cause, its share of the excess, the target '
               'without it, and who is behind it. With no window, takes the latest slowdown.');

CALL perfce_store.create_window_function('perfce_explain',
    after => 'baseline tstzrange DEFAULT NULL, target text DEFAULT NULL, filter jsonb DEFAULT NULL, '
             'model text DEFAULT NULL, source regclass DEFAULT NULL, node text DEFAULT NULL, '
             'rank integer DEFAULT 1',
    result => 'TABLE (aspect text, detail text)',
    comment => 'The evidence for one row of perfce_diagnose, what was ruled out, and what to do, '
               'with its risk. It never acts.');
