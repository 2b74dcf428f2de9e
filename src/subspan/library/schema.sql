-- Version 1 of the library file. A released version never changes: add a migration instead.

-- The files and directories that were passed for indexing. Every path is absolute, as bytes.
CREATE TABLE sources (path BLOB PRIMARY KEY);

-- One row for each distinct content of an image or video file.
CREATE TABLE photos (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL UNIQUE,  -- SHA-256
    width INTEGER NOT NULL,  -- as displayed; 0 if the content is not decodable
    height INTEGER NOT NULL,
    orientation INTEGER NOT NULL  -- EXIF's code, 1 to 8
);

CREATE TABLE files (
    path BLOB PRIMARY KEY,
    photo_id INTEGER NOT NULL REFERENCES photos,
    signature TEXT NOT NULL,  -- its size and timestamps when it was hashed
    sidecar_signature TEXT NOT NULL,  -- the same for its XMP sidecar, or empty
    is_present INTEGER NOT NULL DEFAULT TRUE
);
CREATE INDEX files_by_photo ON files (photo_id, is_present);

CREATE TABLE faces (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    photo_id INTEGER NOT NULL REFERENCES photos ON DELETE CASCADE,
    number INTEGER NOT NULL,  -- from 1
    time REAL,  -- seconds into a video
    box TEXT NOT NULL,  -- JSON: left, top, width and height, in displayed pixels
    tag_names TEXT NOT NULL DEFAULT '[]',  -- JSON: the names that were imported or exported
    -- The user's decisions. A group is negative if the user made it, and NULL until clustering.
    name TEXT,
    is_ignored INTEGER NOT NULL DEFAULT FALSE,
    rejected_names TEXT NOT NULL DEFAULT '[]',  -- JSON
    group_id INTEGER
);
CREATE INDEX faces_by_photo ON faces (photo_id);
CREATE INDEX faces_by_group ON faces (group_id);
CREATE INDEX faces_by_name ON faces (name);

-- A face that only a tag marks has no embedding.
CREATE TABLE embeddings (
    face_id INTEGER PRIMARY KEY REFERENCES faces ON DELETE CASCADE,
    checksum INTEGER NOT NULL,  -- CRC-32 of the vector
    vector BLOB NOT NULL  -- 128 little-endian float32
);
CREATE INDEX embeddings_by_checksum ON embeddings (checksum);

CREATE TABLE thumbnails (
    face_id INTEGER PRIMARY KEY REFERENCES faces ON DELETE CASCADE,
    sample BLOB,  -- the recognizer's 64 x 64 uint8 input
    jpeg BLOB NOT NULL  -- for the review page
);

-- The recognizer's output, which is recomputed when `revisions` shows that it is outdated.
CREATE TABLE suggestions (
    face_id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    score REAL NOT NULL,
    is_match INTEGER NOT NULL
);
CREATE TABLE revisions (faces INTEGER NOT NULL, suggestions INTEGER NOT NULL);
INSERT INTO revisions VALUES (0, 0);

-- The undo log: each action, and the decisions that it replaced.
CREATE TABLE actions (id INTEGER PRIMARY KEY AUTOINCREMENT, description TEXT NOT NULL);
CREATE TABLE history (
    action_id INTEGER NOT NULL REFERENCES actions ON DELETE CASCADE,
    face_id INTEGER NOT NULL REFERENCES faces ON DELETE CASCADE,
    name TEXT,
    is_ignored INTEGER NOT NULL,
    rejected_names TEXT NOT NULL,
    group_id INTEGER,
    PRIMARY KEY (action_id, face_id)
) WITHOUT ROWID;
CREATE INDEX history_by_face ON history (face_id);
