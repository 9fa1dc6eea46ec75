from django.urls import path

from pools.campaigns.views import detail, new, overview

urlpatterns = [
    path("campaigns", overview.page, name="campaigns"),
    path("campaigns/new", new.page, name="campaign-new"),
    path("campaigns/selection", new.from_selection, name="campaign-selection"),
    path("campaigns/<uuid:campaign_id>", detail.page, name="campaign"),
]
