from audition.cli.output import print_table


def test_a_table_lines_up_wide_characters(capsys):
    print_table(["Model", "Votes"], [["通义", 3], ["Zoë", None], ["a\x1b[2J", 12]])
    assert capsys.readouterr().out == "Model  Votes\n通义   3\nZoë\na\ufffd[2J  12\n"


def test_long_and_broken_cells_are_folded_within_their_column(capsys):
    print_table(["Id", "Reply"], [[1, "one\ntwo"], [2, "word " * 60]])
    lines = capsys.readouterr().out.splitlines()
    assert [line[:7] for line in lines] == ["Id  Rep", "1   one", "    two", "2   wor", "    wor"]
    assert "".join(lines).count("word") == 60
