from nodesmith.cloud.scopes import ScopeCache


def new_cache():
    return ScopeCache(lambda _login: object())


def test_a_login_has_one_account():
    cache = new_cache()
    assert cache.account("a") is cache.account("a") is not cache.account("b")
    assert list(cache.accounts) == ["a", "b"]


def test_a_scope_is_shared_only_within_one_account_and_place():
    cache = new_cache()
    account, other = cache.account("a"), cache.account("b")
    scope = cache.scope(account, "east", object)
    assert cache.scope(account, "east", object) is scope
    assert cache.scope(account, "west", object) is not scope
    assert cache.scope(other, "east", object) is not scope


def test_a_forgotten_account_takes_its_own_scopes_with_it():
    cache = new_cache()
    account, other = cache.account("a"), cache.account("b")
    scope, others_scope = cache.scope(account, "east", object), cache.scope(other, "east", object)
    cache.forget(account)
    assert cache.account("a") is not account
    assert cache.scope(account, "east", object) is not scope
    assert cache.scope(other, "east", object) is others_scope


def test_forgetting_an_account_again_spares_its_successor():
    cache = new_cache()
    old = cache.account("a")
    cache.forget(old)
    new = cache.account("a")
    cache.forget(old)
    assert cache.account("a") is new
