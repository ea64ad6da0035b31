CREATE TABLE public._jsonmill_state (
    name text NOT NULL,
    input text NOT NULL,
    part text NOT NULL,
    "position" text NOT NULL
);
CREATE TABLE public.messages (
    part bigint,
    place bigint
);
INSERT INTO public._jsonmill_state VALUES ('orders', 'input', 'orders/0', '2');
INSERT INTO public._jsonmill_state VALUES ('orders', 'input', 'orders/1', '1');
INSERT INTO public._jsonmill_state VALUES ('orders', 'input', 'orders/2', '0');
INSERT INTO public._jsonmill_state VALUES ('orders', 'input', 'orders/3', '0');
INSERT INTO public._jsonmill_state VALUES ('orders', '', '', '{"version":1,"commit":1,"is_begun":false,"revision":1,"positions":4,"checksum":2567524794}');
INSERT INTO public.messages VALUES (0, 0);
INSERT INTO public.messages VALUES (0, 1);
INSERT INTO public.messages VALUES (1, 0);
ALTER TABLE ONLY public._jsonmill_state
    ADD CONSTRAINT _jsonmill_state_pkey PRIMARY KEY (name, input, part);
