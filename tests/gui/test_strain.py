from gui.app import strain


def test_strain_is_the_share_of_a_core_used_since_it_was_last_asked(monkeypatch):
    cpu, wall = iter([0, 0.9, 1.0, 2.0]), iter([0, 1, 2, 3])
    monkeypatch.setattr(strain, "process_time", cpu.__next__)
    monkeypatch.setattr(strain, "monotonic", wall.__next__)
    meter = strain.Strain()
    assert [meter.is_high() for _ in range(3)] == [True, False, True]
