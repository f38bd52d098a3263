BEGIN TRANSACTION;
CREATE TABLE fairast_alerts (
	id INTEGER NOT NULL, 
	run INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	scan TEXT NOT NULL, 
	slice TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	message TEXT NOT NULL, 
	open BOOLEAN NOT NULL, "group" TEXT DEFAULT '' NOT NULL, open_groups JSON DEFAULT '[]' NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(run) REFERENCES fairast_runs (id)
);
INSERT INTO "fairast_alerts" VALUES(1,2,'breach','loans','','impact_ratio','impact_ratio is 0.6 for sex=F; it must be at least 0.8.',1,'sex=F','["sex=F"]');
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
INSERT INTO "fairast_deliveries" VALUES(1,2,'webhook 1','[{"kind": "breach", "scan": "loans", "slice": "", "subject": "impact_ratio", "message": "impact_ratio is 0.6 for sex=F; it must be at least 0.8.", "group": "sex=F"}]','2027-01-04 16:50:39.992117',NULL);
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
INSERT INTO "fairast_results" VALUES(1,'audit','a524e0cfdf962e07f09dc71bc4fc3079c5f322690df006a322d248a54a0cad91',200,200,'[{"measure": "rows", "group": "", "value": 200, "error": null, "interval": null}, {"measure": "selection_rate", "group": "sex=F", "value": 0.5, "error": 0.049066447339118996, "interval": [0.4038315303659956, 0.5961684696340044]}, {"measure": "selection_rate", "group": "sex=M", "value": 0.5, "error": 0.049066447339118996, "interval": [0.4038315303659956, 0.5961684696340044]}, {"measure": "impact_ratio", "group": "sex=F", "value": 1.0, "error": 0.14323920645555796, "interval": [0.7579174798722589, 1.3194048515262404]}, {"measure": "impact_ratio", "group": "sex=M", "value": 1.0, "error": 0.14323920645555796, "interval": [1.0, 1.0]}, {"measure": "unfavorable_ratio", "group": "sex=F", "value": 1.0, "error": 0.14323920645555796, "interval": [0.7579174798722589, 1.3194048515262404]}, {"measure": "unfavorable_ratio", "group": "sex=M", "value": 1.0, "error": 0.14323920645555796, "interval": [1.0, 1.0]}, {"measure": "disparities", "group": "", "value": 0, "error": null, "interval": null}]','{"schema_version": 1, "kind": "audit", "source": "/srv/jobs/log.parquet", "source_version": null, "rows": 200, "rows_used": 200, "excluded": {}, "notes": [], "settings": {"label": null, "favorable": ["yes"], "unfavorable": [], "favorable_decision": [], "unfavorable_decision": [], "protected": ["sex"], "privileged": [{"sex": "M"}], "unprivileged": [], "bins": {}, "id": null, "missing": [], "categorical": [], "exclude": [], "feature": [], "decision": "approved", "score": null, "cutoff": null, "lower_is_better": false, "weight": null, "by": [], "period": null, "control": [], "threshold": {}, "search": false, "search_rows": 50000, "preset": null, "audit_date": null, "distribution_date": null, "data_description": null, "auditor": null, "exclude_small": null, "seed": 0}, "audited": {"role": "decision", "column": "approved"}, "verdict": "not_enough_evidence", "limits": {"impact_ratio": 0.8}, "tables": [{"by": ["sex"], "within": [], "correction": 1, "groups": [{"values": {"sex": "F"}, "rows": 100, "reference": false, "known": true, "large_enough": true, "selection_rate": 0.5, "impact_ratio": 1.0, "unfavorable_ratio": 1.0, "tpr": null, "fpr": null, "fnr": null, "tnr": null, "ppv": null, "fdr": null, "gaps": {}, "intervals": {"selection_rate": [0.4038315303659956, 0.5961684696340044], "impact_ratio": [0.7579174798722589, 1.3194048515262404], "unfavorable_ratio": [0.7579174798722589, 1.3194048515262404]}, "counts": {"selection_rate": [50, 100]}, "z": 0.0, "p_value": 1.0, "adjusted_p_values": {"impact_ratio": 1.0, "unfavorable_ratio": 1.0}, "verdict": "not_enough_evidence", "verdicts": {"impact_ratio": "not_enough_evidence", "unfavorable_ratio": "within_limit"}, "reasons": {"impact_ratio": "wide_interval"}, "label_coverage": null, "score": null, "control": null, "excludable": null}, {"values": {"sex": "M"}, "rows": 100, "reference": true, "known": true, "large_enough": true, "selection_rate": 0.5, "impact_ratio": 1.0, "unfavorable_ratio": 1.0, "tpr": null, "fpr": null, "fnr": null, "tnr": null, "ppv": null, "fdr": null, "gaps": {}, "intervals": {"selection_rate": [0.4038315303659956, 0.5961684696340044], "impact_ratio": [1.0, 1.0], "unfavorable_ratio": [1.0, 1.0]}, "counts": {"selection_rate": [50, 100]}, "z": null, "p_value": null, "adjusted_p_values": {"impact_ratio": null, "unfavorable_ratio": null}, "verdict": "within_limit", "verdicts": {"impact_ratio": "within_limit", "unfavorable_ratio": "within_limit"}, "reasons": {}, "label_coverage": null, "score": null, "control": null, "excludable": null}], "disparities": []}], "repeated_ids": null, "searched_rows": 0, "proxies": [], "subgroups": [], "features": [], "left_out": {}, "ll144": null, "versions": {"fairast-scale": "0.1.0", "python": "3.11.7", "dask": "2026.11.0", "numpy": "2.4.6", "pyarrow": "27.0.0"}}');
INSERT INTO "fairast_results" VALUES(2,'audit','a524e0cfdf962e07f09dc71bc4fc3079c5f322690df006a322d248a54a0cad91',200,200,'[{"measure": "rows", "group": "", "value": 200, "error": null, "interval": null}, {"measure": "selection_rate", "group": "sex=F", "value": 0.3, "error": 0.045128302045216465, "interval": [0.21894885294932764, 0.39584854633346667]}, {"measure": "selection_rate", "group": "sex=M", "value": 0.5, "error": 0.049066447339118996, "interval": [0.4038315303659956, 0.5961684696340044]}, {"measure": "impact_ratio", "group": "sex=F", "value": 0.6, "error": 0.1118973624480201, "interval": [0.41951145274354046, 0.8581410534698285]}, {"measure": "impact_ratio", "group": "sex=M", "value": 1.0, "error": 0.1118973624480201, "interval": [1.0, 1.0]}, {"measure": "unfavorable_ratio", "group": "sex=F", "value": 1.4, "error": 0.16886668409197195, "interval": [1.107617967132084, 1.7695632051500196]}, {"measure": "unfavorable_ratio", "group": "sex=M", "value": 1.0, "error": 0.16886668409197195, "interval": [1.0, 1.0]}, {"measure": "disparities", "group": "", "value": 1, "error": null, "interval": null}]','{"schema_version": 1, "kind": "audit", "source": "/srv/jobs/log.parquet", "source_version": null, "rows": 200, "rows_used": 200, "excluded": {}, "notes": [], "settings": {"label": null, "favorable": ["yes"], "unfavorable": [], "favorable_decision": [], "unfavorable_decision": [], "protected": ["sex"], "privileged": [{"sex": "M"}], "unprivileged": [], "bins": {}, "id": null, "missing": [], "categorical": [], "exclude": [], "feature": [], "decision": "approved", "score": null, "cutoff": null, "lower_is_better": false, "weight": null, "by": [], "period": null, "control": [], "threshold": {}, "search": false, "search_rows": 50000, "preset": null, "audit_date": null, "distribution_date": null, "data_description": null, "auditor": null, "exclude_small": null, "seed": 0}, "audited": {"role": "decision", "column": "approved"}, "verdict": "disparity", "limits": {"impact_ratio": 0.8}, "tables": [{"by": ["sex"], "within": [], "correction": 1, "groups": [{"values": {"sex": "F"}, "rows": 100, "reference": false, "known": true, "large_enough": true, "selection_rate": 0.3, "impact_ratio": 0.6, "unfavorable_ratio": 1.4, "tpr": null, "fpr": null, "fnr": null, "tnr": null, "ppv": null, "fdr": null, "gaps": {}, "intervals": {"selection_rate": [0.21894885294932764, 0.39584854633346667], "impact_ratio": [0.41951145274354046, 0.8581410534698285], "unfavorable_ratio": [1.107617967132084, 1.7695632051500196]}, "counts": {"selection_rate": [30, 100]}, "z": -2.886751345948129, "p_value": 0.003892417122778628, "adjusted_p_values": {"impact_ratio": 0.003892417122778628, "unfavorable_ratio": 0.0038924171227786367}, "verdict": "disparity", "verdicts": {"impact_ratio": "disparity", "unfavorable_ratio": "not_enough_evidence"}, "reasons": {"unfavorable_ratio": "wide_interval"}, "label_coverage": null, "score": null, "control": null, "excludable": null}, {"values": {"sex": "M"}, "rows": 100, "reference": true, "known": true, "large_enough": true, "selection_rate": 0.5, "impact_ratio": 1.0, "unfavorable_ratio": 1.0, "tpr": null, "fpr": null, "fnr": null, "tnr": null, "ppv": null, "fdr": null, "gaps": {}, "intervals": {"selection_rate": [0.4038315303659956, 0.5961684696340044], "impact_ratio": [1.0, 1.0], "unfavorable_ratio": [1.0, 1.0]}, "counts": {"selection_rate": [50, 100]}, "z": null, "p_value": null, "adjusted_p_values": {"impact_ratio": null, "unfavorable_ratio": null}, "verdict": "within_limit", "verdicts": {"impact_ratio": "within_limit", "unfavorable_ratio": "within_limit"}, "reasons": {}, "label_coverage": null, "score": null, "control": null, "excludable": null}], "disparities": [{"measure": "impact_ratio", "values": {"sex": "F"}, "conditions": [], "rows": 100, "known": true, "large_enough": true, "against": {"sex": "M"}, "value": 0.6, "interval": [0.41951145274354046, 0.8581410534698285], "adjusted_p_value": 0.003892417122778628, "verdict": "disparity", "reason": null}]}], "repeated_ids": null, "searched_rows": 0, "proxies": [], "subgroups": [], "features": [], "left_out": {}, "ll144": null, "versions": {"fairast-scale": "0.1.0", "python": "3.11.7", "dask": "2026.11.0", "numpy": "2.4.6", "pyarrow": "27.0.0"}}');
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
INSERT INTO "fairast_runs" VALUES(1,'job','passed','2027-01-04',0,NULL,'2027-01-04 16:50:39.906253','2027-01-04 16:50:39.950980','{"file": "/srv/jobs/job.toml", "cron": null, "timezone": "UTC", "reports": null, "scans": {"loans": {"name": "loans", "source": "log.parquet", "favorable": "yes", "protected": ["sex"], "privileged": {"sex": "M"}, "audit": {"decision": "approved", "search": false}, "limits": {"impact_ratio": {"min": 0.8}}}}}','{"fairast-scale": "0.1.0", "python": "3.11.7", "dask": "2026.11.0", "numpy": "2.4.6", "pyarrow": "27.0.0"}');
INSERT INTO "fairast_runs" VALUES(2,'job','breached','2027-01-04',0,NULL,'2027-01-04 16:50:39.959487','2027-01-04 16:50:39.974908','{"file": "/srv/jobs/job.toml", "cron": null, "timezone": "UTC", "reports": null, "scans": {"loans": {"name": "loans", "source": "log.parquet", "favorable": "yes", "protected": ["sex"], "privileged": {"sex": "M"}, "audit": {"decision": "approved", "search": false}, "limits": {"impact_ratio": {"min": 0.8}}}}}','{"fairast-scale": "0.1.0", "python": "3.11.7", "dask": "2026.11.0", "numpy": "2.4.6", "pyarrow": "27.0.0"}');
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
INSERT INTO "fairast_scans" VALUES(1,1,'loans','',NULL,NULL,'passed',NULL,'[{"limit": "impact_ratio", "measure": "impact_ratio", "bound": 0.8, "status": "passed", "message": "impact_ratio is at worst 1 for sex=F (limit: at least 0.8).", "groups": []}]','[]');
INSERT INTO "fairast_scans" VALUES(2,2,'loans','',NULL,NULL,'breached',NULL,'[{"limit": "impact_ratio", "measure": "impact_ratio", "bound": 0.8, "status": "breached", "message": "impact_ratio is 0.6 for sex=F; it must be at least 0.8.", "groups": ["sex=F"]}]','[]');
CREATE TABLE fairast_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT fairast_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "fairast_version" VALUES('0002');
CREATE INDEX ix_fairast_runs_job ON fairast_runs (job);
CREATE INDEX ix_fairast_scans_run ON fairast_scans (run);
CREATE INDEX ix_fairast_results_fingerprint ON fairast_results (fingerprint);
CREATE INDEX ix_fairast_alerts_run ON fairast_alerts (run);
CREATE INDEX ix_fairast_deliveries_run ON fairast_deliveries (run);
COMMIT;
