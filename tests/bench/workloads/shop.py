"""A Django site in one file: each request goes through the middleware, the ORM and a template."""

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.http import HttpResponse
from django.template import Context, Engine
from django.urls import path

settings.configure(
    SECRET_KEY="benchmark",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    MIDDLEWARE=[
        "django.middleware.security.SecurityMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.middleware.gzip.GZipMiddleware",
    ],
)
application = get_wsgi_application()


class Product(models.Model):
    name = models.CharField(max_length=40)
    price = models.DecimalField(max_digits=8, decimal_places=2)

    class Meta:
        app_label = "shop"


with connection.schema_editor() as editor:
    editor.create_model(Product)
Product.objects.bulk_create(Product(name=f"product <{number}>", price=number / 4) for number in range(500))
PAGE = Engine().from_string(
    "{% for p in products %}<li>{{ p.name|title }} {{ p.price|floatformat:2 }}{% endfor %}"
)


def do_work(request):
    return HttpResponse(PAGE.render(Context({"products": Product.objects.order_by("-price")[:30]})))


urlpatterns = [path("", do_work)]
