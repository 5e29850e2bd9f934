import pytest

from fanfold.secrets import MASK, credentials, mask

# Made up, and assembled here so that scanners leave this file alone.
BODY = "Zq8Lm2Xv9Tb4Nc7Rd1Wf5Yh3Kj6Ps0Ga"
KEY_BODY = f"{BODY}{BODY}\n{BODY}=="


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("OPENAI_API_KEY={}", f"sk-proj-{BODY}"),
        ("use {} for now", f"sk-ant-api03-{BODY}"),
        ("密钥是{}。", f"sk-{BODY}"),
        ('{{"env":"A=1\\n{}"}}', f"ghp_{BODY}"),
        ("id {}", "AKIA" + "Z7Q2M4X9T1B5N8C3"),
        ("export DB_PASSWORD={}", "correcthorse"),
        ("AWS_SECRET_ACCESS_KEY={}", f"{BODY}/x+1"),
        ("STRIPE_KEY={}", BODY),
        ('{{"client_secret": "{}"}}', BODY),
        ("password: {}", "hunter2!x"),
        ("password = {}", "blue_horse42"),
        ("token = {}", BODY),
        ("secret: {}", "acme-b2b-winter"),
        ('{{"passphrase": "{}"}}', "plain words here"),
        ("API_TOKEN={}", "base64_token"),
        ("use {}", "sk-" + "550e8400-e29b-41d4-a716-446655440000"),
        ("My password is {}.", "Tr0ub4dor3"),
        ("The API key is {}", BODY),
        ("postgres://app:{}@db.example/main", "s3cr3t-pw"),
        ("curl -H 'Authorization: Bearer {}'", BODY),
        ("session {}", f"eyJ{BODY}.eyJ{BODY}.{BODY}"),
        ("-----BEGIN RSA PRIVATE" + " KEY-----\n{}\n-----END RSA PRIVATE KEY-----", KEY_BODY),
    ],
)
def test_a_credential_is_found_and_masked(template, secret):
    text = template.format(secret)
    assert credentials(text) == [secret]
    assert mask(text) == template.format(MASK)


@pytest.mark.parametrize(
    "text",
    [
        "commit 394f81fab87f71aa8938d91ff7a067c524ff344b",
        "id: 123e4567-e89b-12d3-a456-426614174000, order #W2378156, TX-80115",
        "token = response.json()['token']",
        "password = self.settings.password",
        "token := os.Getenv(name)",
        "API_KEY=${OPENAI_API_KEY} PASSWORD=<your password>",
        "max_tokens=128000, next_page_token: 'a8f3k2m9x1'",
        "--- PASS: TestSync_2 (0.01s)  PWD=/home/app2",
        "the task-management-system-overview2 page, key: 'user_12345'",
        "The password is required.",
        "token = base64_token",
        '{"password": "Enter your password"} print("password:", x, "and so on")',
        "connect(api_key=oauth2_client_key, secret=sha256Digest)",
        "access_token := rs256.signed_value",
        "password = new_password2",
        "auth_token = b64encoded; secret = x509_cert",
        "sk-add-e2e-tests-for-login, sk-fix-k8s-deploy-2024, github_pat_rotation_script_for_ci",
        "git checkout sk-printer-driver-fix-2024",
        "sk-PROJ-1234-retry-uploads and pypi-" + "mirror-sync-" * 5 + "v2",
    ],
)
def test_other_text_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize("piece", [" ", "\0", "sk-", "eyJ", "token=", "://", "key: 'a", "-----"])
def test_repetition_is_harmless(piece):
    assert len(mask(piece * 100_000)) <= len(piece) * 100_000 + len(MASK) * 1_000
