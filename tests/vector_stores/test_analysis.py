import pytest
from hypothesis import given
from hypothesis import strategies as st

from vector_stores.search.analysis import document_terms, matching_spans, query_terms, sought_terms


def match(query, text):
    """The weight of the query's terms that the text has."""
    held = set(document_terms(text).split())
    terms = sought_terms(query, held.__contains__)
    return sum(weight * len(held & {term, *variants}) for term, (weight, variants) in terms.items())


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("how long do refunds usually take", "A refund took nine days"),
        ("CAFE", "Le café"),
        ("cafe\u0301", "café"),
        ("strasse", "Straße"),
        ("istanbul", "İSTANBUL"),
        ("Haus", "Die Häuser sind alt"),
        ("Verträge", "Der Vertrag ist gültig"),
        ("Kündigungsfrist", "Kündigungsfristen"),
        ("canción", "Las canciones del verano"),
        ("cheval", "Les chevaux sont dans le pré"),
        ("kitap", "Bu kitaplar çok eski"),
        ("izin", "Bu izinleri kim onaylar"),
        ("faturalar", "Bu fatura çok eski"),
        ("sözleşme", "Bir kira sözleşmesi"),
        ("ÇALIŞANLAR", "Bu çalışanların hakkı"),
        ("ofis", "Bu ofise gel"),
        ("sayfa", "Bu sayfalar çok eski"),
        ("ev", "Bu evler çok eski"),
        ("книга", "Много книгами"),
        ("договоры", "Новый догово́р"),
        ("हिंदी", "हिन्दी"),
        ("मंजूरी", "मंज़ूरी"),
        ("2567", "ปี๒๕๖๗"),
        ("ΛΟΓΟΣ", "ο λόγος"),
        ("كتاب", "الكِتَاب"),
        ("٢٠٢٤", "2024"),
        ("किताब", "किताबें"),
        ("ספרים", "הספרים"),
        ("年假", "年假申请需要经理批准"),
        ("猫", "我的猫很好"),
        ("api", "使用API密钥"),
        ("サーバー", "ｻｰﾊﾞｰを再起動"),
        ("휴가", "휴가는 승인이 필요합니다"),
        ("อนุมัติ", "การลาต้องได้รับอนุมัติจากผู้จัดการ"),
        ("retries", "set MAX_RETRIES=3"),
        ("user name", "getUserName()"),
        ("postgresql", "PostgreSQL"),
        ("e1042", "error E-1042"),
        ("email", "e-mail"),
        ("1000", "1,000"),
        ("office", "of\u00adﬁce"),
        ("acme", "Acme™"),
        ("policy", "refund_policy.pdf"),
        ("who are you", "Who are they?"),
        ("WHO advice", "the WHO"),
        ("war crimes", "Das war ein Tag"),
    ],
)
def test_finds(query, text):
    assert match(query, text) > 0


@pytest.mark.parametrize(
    ("query", "exact", "near"),
    [
        ("max_retry_count", "max_retry_count = 3", "the max retry count"),
        ("user_id", "user_id", "user_ids"),
        ("ERR-1042", "ERR-1042", "ERR-1043"),
        ("v1.2.3", "v1.2.3", "v1.2.4"),
        ("C++", "C++ code", "C code"),
        ("bán", "của bán", "của bàn"),
    ],
)
def test_the_exact_form_matches_best(query, exact, near):
    assert match(query, exact) > match(query, near)


def test_common_words_count_only_when_alone():
    assert list(query_terms("What is the policy?")) == ["polici"]
    assert match("Wo ist der Vertrag?", "Wo ist der Hund?") == 0
    assert query_terms("-- ?") == {}


@pytest.mark.parametrize(
    ("query", "text", "marked"),
    [
        ("the refund", "😀 The refunds, and a ﬁne Refund.", ["refunds", "Refund"]),
        ("Haus", "Die Häuser sind alt", ["Häuser"]),
        ("น้ำ", "ขอน้ำดื่ม", ["น้ำ"]),
        ("年假申请", "今年的年假申请需要批准", ["年假申请"]),
    ],
)
def test_spans(query, text, marked):
    assert [text[start:end] for start, end in matching_spans(text, query)] == marked


@given(st.text())
def test_any_text_has_the_terms_that_it_asks_for(text):
    terms = document_terms(text)
    assert terms == " ".join(terms.split())
    assert query_terms(text).keys() <= set(terms.split())
    assert all(0 <= start < end <= len(text) for start, end in matching_spans(text, text))


def test_one_endless_word_gives_short_terms():
    assert max(map(len, document_terms("aB1-" * 50_000 + "x" * 100_000).split())) <= 70
