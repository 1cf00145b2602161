PRAGMA user_version = 1;
CREATE TABLE meta (key TEXT PRIMARY KEY, value INTEGER NOT NULL);
CREATE TABLE browsers (name TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE leases (id INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL);
CREATE TABLE holdings (id TEXT PRIMARY KEY, instance TEXT NOT NULL, kind TEXT NOT NULL, lease INTEGER NOT NULL);
INSERT INTO meta VALUES ('run', 3), ('port', 9334);
INSERT INTO browsers VALUES ('work', '{"name":"work","kind":"kept","headless":true,"launch":{"executable":"/usr/bin/chromium","flags":["--headless=new"],"env":{"DISPLAY":""}},"linger_seconds":60,"downloads_dir":null,"created":"2026-12-25T10:00:00Z","instance":"0123456789ab"}');
INSERT INTO leases VALUES (7, '{"principal":"local","kind":"up","session":"s1","label":null,"browser":"work","jar":"private","secret":"00000000000000000000000000000000","purpose":"tickets","origin":"tmux:%3","owner":{"pid":4242,"started":1},"port":9555,"idle_minutes":120,"held_until":null,"created":"2026-12-25T10:00:00Z"}');
INSERT INTO holdings VALUES ('C0FFEE', '0123456789ab', 'jar', 7);
