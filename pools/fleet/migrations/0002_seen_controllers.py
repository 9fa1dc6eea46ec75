from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("fleet", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="SeenControllers",
            fields=[
                ("management", models.CharField(max_length=253, primary_key=True, serialize=False)),
                ("controllers", models.TextField()),
            ],
        ),
    ]
