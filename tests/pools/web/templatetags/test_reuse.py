from django.template import Context, Engine

PARTS = {
    "page": '{% load reuse %}{% for row in rows %}{% reused "row" row=row %}{% endfor %}',
    "row": "[{{ row.state }}{{ reader }}]",
}


def test_a_reused_part_follows_its_values_and_sees_nothing_else():
    engine = Engine(
        loaders=[("django.template.loaders.locmem.Loader", PARTS)],
        libraries={"reuse": "pools.web.templatetags.reuse"},
    )

    def page(*states):
        rows = [{"state": state} for state in states]
        return engine.get_template("page").render(Context({"rows": rows, "reader": "ana"}))

    assert page("ready", "ready") == "[ready][ready]"
    assert page("ready", "<failed>") == "[ready][&lt;failed&gt;]"
