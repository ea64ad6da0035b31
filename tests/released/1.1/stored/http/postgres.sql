CREATE TABLE public._jsonmill_state (
    name text NOT NULL,
    input text NOT NULL,
    part text NOT NULL,
    "position" text NOT NULL
);
CREATE TABLE public.tickets (
    id bigint
);
INSERT INTO public._jsonmill_state VALUES ('tickets', 'input', 'cursor', '2020-03-01T09:00:00Z');
INSERT INTO public._jsonmill_state VALUES ('tickets', '', '', '{"version":1,"commit":1,"is_begun":false,"revision":1,"positions":1,"checksum":2727431723}');
INSERT INTO public.tickets VALUES (1);
INSERT INTO public.tickets VALUES (2);
ALTER TABLE ONLY public._jsonmill_state
    ADD CONSTRAINT _jsonmill_state_pkey PRIMARY KEY (name, input, part);
