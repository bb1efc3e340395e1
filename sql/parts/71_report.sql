CALL perfce_store.create_window_function('perfce_report',
    after => $$baseline tstzrange DEFAULT NULL, format text DEFAULT 'html', node text DEFAULT NULL,
               target text DEFAULT NULL, filter jsonb DEFAULT NULL, model text DEFAULT NULL$$,
    result => 'text',
    comment => 'A report to keep or send: html, markdown, trace (Perfetto), folded (flame graph) or '
               'dot (Graphviz).');
