BEGIN TRANSACTION;
CREATE TABLE fairast_alerts (
	id INTEGER NOT NULL, 
	run INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	scan TEXT NOT NULL, 
	slice TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	message TEXT NOT NULL, 
	open BOOLEAN NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(run) REFERENCES fairast_runs (id)
);
INSERT INTO "fairast_alerts" VALUES(1,1,'breach','loans','','impact_ratio','impact_ratio is 0.5 for race=B, 0.5 for race=C; it must be at least 0.8.',1);
INSERT INTO "fairast_alerts" VALUES(2,1,'breach','loans','','disparities','disparities is 2; it must be at most 0.',1);
INSERT INTO "fairast_alerts" VALUES(3,1,'breach','loans','','tpr_gap','tpr_gap is undefined (no group has the rows or the columns that it takes); it must be at most 0.05.',1);
CREATE TABLE fairast_deliveries (
	id INTEGER NOT NULL, 
	run INTEGER NOT NULL, 
	channel TEXT NOT NULL, 
	alerts JSON NOT NULL, 
	delivered_at DATETIME, 
	error TEXT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(run) REFERENCES fairast_runs (id)
);
CREATE TABLE fairast_results (
	scan_id INTEGER NOT NULL, 
	step TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	rows BIGINT NOT NULL, 
	rows_used BIGINT NOT NULL, 
	readings JSON NOT NULL, 
	result JSON NOT NULL, 
	PRIMARY KEY (scan_id, step), 
	FOREIGN KEY(scan_id) REFERENCES fairast_scans (id)
);
INSERT INTO "fairast_results" VALUES(1,'audit','2a6d567c28b9ca4b503abe5ac00d7f2ec5d7fb206fcad968535fd7e9b1de0095',4000,4000,'[{"measure": "rows", "group": "", "value": 4000, "error": null, "interval": null}, {"measure": "selection_rate", "group": "race=A", "value": 0.6, "error": 0.015463495694942875, "interval": [0.5693094295142662, 0.6299252187886226]}, {"measure": "selection_rate", "group": "race=B", "value": 0.3, "error": 0.014468893022420054, "interval": [0.27240684247700486, 0.32912386091721724]}, {"measure": "selection_rate", "group": "race=C", "value": 0.3, "error": 0.014468893022420054, "interval": [0.27240684247700486, 0.32912386091721724]}, {"measure": "selection_rate", "group": "race=D", "value": 0.6, "error": 0.015463495694942875, "interval": [0.5693094295142662, 0.6299252187886226]}, {"measure": "impact_ratio", "group": "race=A", "value": 1.0, "error": 0.027438759534704826, "interval": [1.0, 1.0]}, {"measure": "impact_ratio", "group": "race=B", "value": 0.5, "error": 0.027438759534704826, "interval": [0.4491048816112574, 0.5566628425482103]}, {"measure": "impact_ratio", "group": "race=C", "value": 0.5, "error": 0.027438759534704826, "interval": [0.4491048816112574, 0.5566628425482103]}, {"measure": "impact_ratio", "group": "race=D", "value": 1.0, "error": 0.036546016316016984, "interval": [0.9309331900726973, 1.0741909415883102]}, {"measure": "disparities", "group": "", "value": 2, "error": null, "interval": null}]','{"schema_version": 1, "kind": "audit", "source": "/srv/jobs/log.parquet", "rows": 4000, "rows_used": 4000, "excluded": {}, "notes": [], "settings": {"label": null, "favorable": ["yes"], "unfavorable": [], "favorable_decision": [], "unfavorable_decision": [], "protected": ["race"], "privileged": [], "unprivileged": [], "bins": {}, "id": null, "missing": [], "categorical": [], "exclude": [], "feature": [], "decision": "approved", "score": null, "cutoff": null, "lower_is_better": false, "weight": null, "by": [], "period": null, "control": [], "threshold": {}, "search": false, "search_rows": 50000, "preset": null, "audit_date": null, "distribution_date": null, "data_description": null, "auditor": null, "exclude_small": null, "seed": 0}, "audited": {"role": "decision", "column": "approved"}, "verdict": "disparity", "limits": {"impact_ratio": 0.8}, "tables": [{"by": ["race"], "within": [], "correction": 6, "groups": [{"values": {"race": "A"}, "rows": 1000, "reference": true, "large_enough": true, "selection_rate": 0.6, "impact_ratio": 1.0, "unfavorable_ratio": 1.0, "tpr": null, "fpr": null, "fnr": null, "tnr": null, "ppv": null, "fdr": null, "gaps": {}, "intervals": {"selection_rate": [0.5693094295142662, 0.6299252187886226], "impact_ratio": [1.0, 1.0]}, "counts": {"selection_rate": [600, 1000]}, "z": null, "p_value": null, "adjusted_p_values": {"impact_ratio": null}, "verdict": "within_limit", "verdicts": {"impact_ratio": "within_limit"}, "label_coverage": null, "score": null, "control": null, "excludable": null}, {"values": {"race": "B"}, "rows": 1000, "reference": false, "large_enough": true, "selection_rate": 0.3, "impact_ratio": 0.5, "unfavorable_ratio": 1.7499999999999998, "tpr": null, "fpr": null, "fnr": null, "tnr": null, "ppv": null, "fdr": null, "gaps": {}, "intervals": {"selection_rate": [0.27240684247700486, 0.32912386091721724], "impact_ratio": [0.4491048816112574, 0.5566628425482103]}, "counts": {"selection_rate": [300, 1000]}, "z": -13.48399724926484, "p_value": 1.9428901015464237e-41, "adjusted_p_values": {"impact_ratio": 1.1657340609278542e-40}, "verdict": "disparity", "verdicts": {"impact_ratio": "disparity"}, "label_coverage": null, "score": null, "control": null, "excludable": null}, {"values": {"race": "C"}, "rows": 1000, "reference": false, "large_enough": true, "selection_rate": 0.3, "impact_ratio": 0.5, "unfavorable_ratio": 1.7499999999999998, "tpr": null, "fpr": null, "fnr": null, "tnr": null, "ppv": null, "fdr": null, "gaps": {}, "intervals": {"selection_rate": [0.27240684247700486, 0.32912386091721724], "impact_ratio": [0.4491048816112574, 0.5566628425482103]}, "counts": {"selection_rate": [300, 1000]}, "z": -13.48399724926484, "p_value": 1.9428901015464237e-41, "adjusted_p_values": {"impact_ratio": 1.1657340609278542e-40}, "verdict": "disparity", "verdicts": {"impact_ratio": "disparity"}, "label_coverage": null, "score": null, "control": null, "excludable": null}, {"values": {"race": "D"}, "rows": 1000, "reference": false, "large_enough": true, "selection_rate": 0.6, "impact_ratio": 1.0, "unfavorable_ratio": 1.0, "tpr": null, "fpr": null, "fnr": null, "tnr": null, "ppv": null, "fdr": null, "gaps": {}, "intervals": {"selection_rate": [0.5693094295142662, 0.6299252187886226], "impact_ratio": [0.9309331900726973, 1.0741909415883102]}, "counts": {"selection_rate": [600, 1000]}, "z": 0.0, "p_value": 1.0, "adjusted_p_values": {"impact_ratio": 1.0}, "verdict": "within_limit", "verdicts": {"impact_ratio": "within_limit"}, "label_coverage": null, "score": null, "control": null, "excludable": null}]}], "repeated_ids": null, "searched_rows": 0, "proxies": [], "subgroups": [], "features": [], "left_out": {}, "ll144": null, "versions": {"fairast-scale": "0.1.0", "python": "3.11.7", "dask": "2026.11.0", "numpy": "2.4.6", "pyarrow": "27.0.0"}}');
CREATE TABLE fairast_runs (
	id INTEGER NOT NULL, 
	job TEXT NOT NULL, 
	status TEXT NOT NULL, 
	as_of DATE NOT NULL, 
	rerun BOOLEAN NOT NULL, 
	scheduled_for DATETIME, 
	started_at DATETIME NOT NULL, 
	finished_at DATETIME, 
	settings JSON NOT NULL, 
	versions JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "fairast_runs" VALUES(1,'job','breached','2027-01-04',0,NULL,'2027-01-04 16:50:41.245167','2027-01-04 16:50:41.366522','{"file": "/srv/jobs/job.toml", "cron": null, "timezone": "UTC", "reports": null, "scans": {"loans": {"name": "loans", "source": "log.parquet", "favorable": "yes", "protected": ["race"], "audit": {"decision": "approved", "search": false}, "limits": {"impact_ratio": {"min": 0.8}, "disparities": {"max": 0}, "tpr_gap": {"max": 0.05}}}}}','{"fairast-scale": "0.1.0", "python": "3.11.7", "dask": "2026.11.0", "numpy": "2.4.6", "pyarrow": "27.0.0"}');
CREATE TABLE fairast_scans (
	id INTEGER NOT NULL, 
	run INTEGER NOT NULL, 
	scan TEXT NOT NULL, 
	slice TEXT NOT NULL, 
	window_start DATE, 
	window_end DATE, 
	status TEXT NOT NULL, 
	error TEXT, 
	checks JSON NOT NULL, 
	reports JSON NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(run) REFERENCES fairast_runs (id)
);
INSERT INTO "fairast_scans" VALUES(1,1,'loans','',NULL,NULL,'breached',NULL,'[{"limit": "impact_ratio", "measure": "impact_ratio", "bound": 0.8, "status": "breached", "message": "impact_ratio is 0.5 for race=B, 0.5 for race=C; it must be at least 0.8.", "groups": ["race=B", "race=C"]}, {"limit": "disparities", "measure": "disparities", "bound": 0.0, "status": "breached", "message": "disparities is 2; it must be at most 0.", "groups": [""]}, {"limit": "tpr_gap", "measure": "tpr_gap", "bound": 0.05, "status": "undefined", "message": "tpr_gap is undefined (no group has the rows or the columns that it takes); it must be at most 0.05.", "groups": []}]','[]');
CREATE TABLE fairast_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT fairast_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "fairast_version" VALUES('0001');
CREATE INDEX ix_fairast_runs_job ON fairast_runs (job);
CREATE INDEX ix_fairast_scans_run ON fairast_scans (run);
CREATE INDEX ix_fairast_results_fingerprint ON fairast_results (fingerprint);
CREATE INDEX ix_fairast_alerts_run ON fairast_alerts (run);
CREATE INDEX ix_fairast_deliveries_run ON fairast_deliveries (run);
COMMIT;
