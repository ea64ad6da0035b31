CREATE TABLE public._jsonmill_state (
    name text NOT NULL,
    input text NOT NULL,
    part text NOT NULL,
    "position" text NOT NULL
);
CREATE TABLE public.readings (
    id bigint
);
INSERT INTO public._jsonmill_state VALUES ('readings', 'input', 'day-1.csv', '{"bytes":7,"changed":1767225600000000000}');
INSERT INTO public._jsonmill_state VALUES ('readings', '', '', '{"version":1,"commit":1,"is_begun":false,"revision":1,"positions":1,"checksum":1571221116}');
INSERT INTO public.readings VALUES (1);
INSERT INTO public.readings VALUES (2);
ALTER TABLE ONLY public._jsonmill_state
    ADD CONSTRAINT _jsonmill_state_pkey PRIMARY KEY (name, input, part);
